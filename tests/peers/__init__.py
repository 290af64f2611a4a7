"""Culvert beside mq-bridge, on the same servers."""
