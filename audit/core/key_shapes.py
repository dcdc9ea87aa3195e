"""What model providers' keys look like."""

import re

DASHED = r"-(?=[\w-]{0,200}?(?:[A-Za-z0-9]{16}|[a-z][A-Z]))[\w-]{20,}"
UNDERSCORED = r"_(?=\w{0,200}?[A-Za-z0-9]{16})\w{20,}"
"""What follows a vendor's prefix. A long name made of words is no key."""
MODEL_KEY_SHAPES = (
    rf"(?:sk|csk|xai|pplx|nvapi){DASHED}",
    rf"(?:hf|gsk|r8){UNDERSCORED}",
    r"AIza[\w-]{35}|ya29\.[\w-]{20,}|dapi[0-9a-f]{32}",
)
MODEL_KEY = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(MODEL_KEY_SHAPES)})", re.ASCII)
