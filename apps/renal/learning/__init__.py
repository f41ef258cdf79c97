"""The learning loop of a site: scoring, the worklist and retraining."""
