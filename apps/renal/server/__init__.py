"""The HTTP server: MONAI Label's protocol, and our own pages."""
