"""Renders training views of procedural rooms, with exact depth. Lengths are metres, y is up, and the floor is y = 0."""
