"""What a training's curves and params mean. It needs only the `Training`, so it can be redone from stored data."""
