"""The two places where the audit departs from the installed τ² tools."""

import ast
from typing import Any

from audit.environments.tau2_import import import_tau2

MAX_EXPRESSION = 1000
MAX_EXPONENT = 100


def too_costly(expression: object) -> bool:
    """Whether τ²'s `calculate`, which uses `eval`, could stall the process on this input."""
    if not isinstance(expression, str):
        return False
    if len(expression) > MAX_EXPRESSION:
        return True
    try:
        tree = ast.parse(expression.strip(), mode="eval") if "**" in expression else None
    except (SyntaxError, ValueError):
        return False  # τ² reports it in its own words
    except (RecursionError, MemoryError):
        return True
    return tree is not None and any(
        _powers(power.left) or not _small_number(power.right) for power in _powers(tree)
    )


def _powers(tree: ast.AST) -> list[ast.BinOp]:
    return [n for n in ast.walk(tree) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Pow)]


def _small_number(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, int | float) and value <= MAX_EXPONENT


def with_item_lookup(retail_toolkit: type) -> type:
    """The retail toolkit with `get_item_details`, which Sierra's build has and NVIDIA's lacks."""
    if hasattr(retail_toolkit, "get_item_details"):
        return retail_toolkit

    def get_item_details(self: Any, item_id: str) -> Any:
        """Look up one variant of a product: its options, price and availability.

        Args:
            item_id: The id of the item, such as '1008292230'. This is not a product id.
        """
        for product in self.db.products.values():
            if item_id in product.variants:
                return product.variants[item_id]
        raise ValueError("Item not found")

    toolkit = import_tau2("environment.toolkit")
    lookup = toolkit.is_tool(toolkit.ToolType.READ)(get_item_details)
    metaclass: Any = type(retail_toolkit)
    extended: type = metaclass("RetailTools", (retail_toolkit,), {"get_item_details": lookup})
    return extended
