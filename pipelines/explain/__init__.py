"""Shows how files would be read, with the warehouse's settings or with others. It changes nothing."""
