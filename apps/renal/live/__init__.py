"""Live ultrasound: frames come in, and go out to viewers with their outlines."""
