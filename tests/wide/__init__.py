"""Every flow, command, query, API call and format, at several sizes."""
