"""Pictures as text, for a page that needs no other file. Apart from `plots`, which is slow to import."""

import base64


def image_uri(kind: str, content: bytes) -> str:
    """`kind` is such as `png` or `svg+xml`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
