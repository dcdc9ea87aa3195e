"""Refuse expressions on which τ²'s calculator would hang."""

import ast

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
