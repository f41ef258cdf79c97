def cohort() -> None:
    raise NotImplementedError
