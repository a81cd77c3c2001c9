"""The package `rcore_torch` as the single file that an export carries."""

import ast
import importlib.resources

_PARTS = "blocks", "vit", "joint", "mvit", "text", "heads", "pixels", "__init__"


def source() -> str:
    """Its docstring, the parts' outside imports, then each part's code."""
    package = importlib.resources.files(__package__) / "rcore_torch"
    imports, bodies, docstring = set(), [], ""
    for part in _PARTS:
        text = (package / f"{part}.py").read_text("utf-8")
        first, *statements = ast.parse(text).body
        found = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(s) for s in found if not getattr(s, "level", 0)}
        bodies.append("\n".join(text.splitlines()[found[-1].end_lineno :]).strip())
        docstring = str(ast.get_source_segment(text, first))
    header = "\n".join(sorted(imports, key=lambda line: ("torch" in line, line.split()[1])))
    return "\n\n\n".join([f"{docstring}\n\n{header}", *bodies]) + "\n"
