"""What is stored and shown of an estimator object. Any text that it was given may be a secret."""

import ast
import re

# Parameters whose text names one of a few choices.
CHOICES = re.compile(
    r"solver|penalty|loss|criterion|kernel|activation|algorithm|metric|method|objective|booster|\w+_type|"
    r"tree_method|strategy|scoring|weights|class_weight|max_features|remainder"
)
CONFIDENTIAL = re.compile(r"pass|secret|token|key|auth|credential|account|pin$", re.IGNORECASE)
LEFT_OUT = ast.Constant(...)


def description(printed: str) -> str:
    """The classes, numbers and choices in what the object prints, with ... for the rest."""
    text = re.sub(r"<[^<>]*>", "...", " ".join(printed.split()))
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        tree = LEFT_OUT
    if isinstance(tree, ast.Call):
        return ast.unparse(_public(tree))
    named = re.match(r"<[\w.<>]*?(\w+) object|(\w+)\(", printed)
    return f"{named[1] or named[2] if named else 'Estimator'}(...)"


def _public(node: ast.expr, parameter: str = "") -> ast.expr:
    match node:
        case _ if CONFIDENTIAL.search(parameter):
            return LEFT_OUT
        case ast.Call(func=ast.Name()):
            named = [ast.keyword(each.arg, _public(each.value, each.arg or "")) for each in node.keywords]
            return ast.Call(node.func, [LEFT_OUT] * bool(node.args), named)
        case ast.List() | ast.Tuple():
            return type(node)([_public(item, parameter) for item in node.elts])
        case ast.Constant(value=str(text)) if CHOICES.fullmatch(parameter) and re.fullmatch(r"[\w:-]{1,30}", text):
            return node
        case ast.Constant(value=None | int() | float()) | ast.UnaryOp(operand=ast.Constant(value=int() | float())):
            return node
    return LEFT_OUT
