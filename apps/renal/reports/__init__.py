"""Pages and exports that show a label's measurements to people."""
