"""Gas sensor batch files in their published text form."""


def format_batch_file(X, labels):
    """Return one line per row: its label, then `1:value 2:value …`."""
    line = "%s " + " ".join(f"{column}:%r" for column in range(1, X.shape[1] + 1)) + " \n"
    return "".join(line % (label, *row) for label, row in zip(labels, X.tolist(), strict=True))
