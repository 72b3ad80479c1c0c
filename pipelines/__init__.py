"""The stages of a load: discover, extract, normalize, link, checks and load. See docs/architecture.md."""
