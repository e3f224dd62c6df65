"""Which project a folder belongs to."""


def project_of(folder: str) -> str:
    return folder
