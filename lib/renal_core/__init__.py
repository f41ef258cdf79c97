"""Images and geometry, formats, label schemes, networks and measurements."""
