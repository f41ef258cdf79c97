def change() -> None:
    raise NotImplementedError
