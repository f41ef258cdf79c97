"""Training the ultrasound model, on B-mode simulated from CT or on a site's own frames."""
