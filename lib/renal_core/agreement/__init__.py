"""How well two labels, or two series of measurements, agree."""
