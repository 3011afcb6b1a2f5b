"""Code in a reply, with its comments and layout set aside."""

import ast
import builtins
import re
import textwrap
from dataclasses import dataclass

from surefoot.decisions.values import SQL, last_word, parse_python, words_of

_FENCE = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)[ \t]*+([\w+#.-]*+)[^`\n]{0,80}+\n")
_ONE_LINE_FENCE = re.compile(r"```(?:(json|python|py|bash|sh|sql)\b)?([^`\n]++)```")
_CODE_TAG = re.compile(
    r"(?:^|(?<=[.:] ))<(code|execute(?:_ipython|_bash)?)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.MULTILINE
)
_BARE_PYTHON = re.compile(
    r"import \w|from [\w.]++ import |(?:async )?def \w|class \w|for .{1,80} in |\[?[a-z_][\w.]*+(?:\(| = )"
)
_ALIASES = {
    **dict.fromkeys(
        ("py", "python3", "ipython", "tool_code", "code", "execute", "execute_ipython"), "python"
    ),
    **dict.fromkeys(("sh", "shell", "zsh", "console", "execute_bash"), "bash"),
    **dict.fromkeys(("postgresql", "postgres", "mysql", "sqlite", "psql", "tsql", "plsql"), "sql"),
    "yml": "yaml",
}
_SLASH_COMMENTS = words_of(
    "c c# c++ cpp cs csharp dart go golang java javascript js jsonc jsx kotlin php rs rust scala swift ts "
    "tsx typescript"
)
_HASH_COMMENTS = words_of("bash dockerfile makefile perl powershell python r rb ruby toml yaml")
_INDENTED = words_of("diff makefile patch python yaml")

# Pygments 2.21 takes 6 to 11 times as long on 20 kB of shell, SQL or JavaScript, and 0.5 s against 0.5 ms on
# 21 kB of unclosed JavaScript comments. `shlex.split` drops quotes, and so takes '$HOME' for "$HOME".
# Here an unclosed string or comment runs to the end, so that no text is scanned twice.
_STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|`[^`]*+`?"""
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_OPERATOR = r"\+\+|--|[<>=!]=+|&&|\|\||\w++|\S"
_SLASH_TOKEN = re.compile(rf"//[^\n]*+|{_BLOCK_COMMENT}|({_STRING}|\\.|{_OPERATOR})", re.DOTALL)
_SQL_TOKEN = re.compile(rf"--[^\n]*+|{_BLOCK_COMMENT}|('[^']*+'?|{_STRING}|{_OPERATOR})", re.DOTALL)
_HEREDOC = r"""<<-?\s?['"]?(?P<end>[A-Za-z_]\w*+).*?(?:\n(?P=end)\b|\Z)"""
_SHELL_WORD = rf"""{_HEREDOC}|(?:{_STRING}|\\[^\n]|[^\s\\|&;<])++|[|&;]++|\S"""
_LINE_TOKEN = re.compile(rf"#[^\n]*+|\\\n|(\n[ \t]*+|{_SHELL_WORD})", re.DOTALL)
_QUOTED_WORD = re.compile(r"""(["'])([\w./:@-]++)\1""")
_QUOTED_TEXT = re.compile(r"""(["'])([^"'\\$`]*+)\1""")


@dataclass(frozen=True, slots=True)
class Block:
    language: str
    source: str


def find_blocks(text: str) -> list[Block]:
    """Fenced or tagged blocks. The last may be open, since agents stop the model at its closing mark."""
    blocks, position = [], 0
    while fence := _FENCE.search(text, position):
        if text[text.rfind("\n", max(position - 1, 0), fence.start()) + 1 : fence.start()].count("```") % 2:
            position = fence.end()  # it closes a block written on one line
            continue
        closing = re.compile(rf"(?<![`~]){fence[1][:20]}++(?:<end_\w++>)?[ \t]*+$", re.MULTILINE)
        end = closing.search(text, fence.end())
        blocks.append((fence[2], text[fence.end() : end.start() if end else None]))
        position = end.end() if end else len(text)
    blocks = blocks or _ONE_LINE_FENCE.findall(text) or _CODE_TAG.findall(text)
    return [_block(language, source) for language, source in blocks if source.strip()]


def bare_block(text: str) -> Block | None:
    """The whole text, if it is Python or SQL with no fence."""
    if SQL.match(text):
        return Block("sql", text)
    return Block("python", text) if _BARE_PYTHON.match(text) and parse_python(text) else None


def argument_block(name: str, text: str) -> Block | None:
    """A tool's argument as code, if its name says that it will be run."""
    last = last_word(name)
    if last in ("cmd", "command"):
        return Block("bash", text.strip())
    if last in ("query", "sql", "statement", "input") and SQL.match(text):
        return Block("sql", text)
    if last in ("code", "script") and "(" in text and parse_python(text):
        return Block("python", text)
    return None


def _block(language: str, source: str) -> Block:
    source = textwrap.dedent(source).strip("\n").rstrip().removesuffix("<end_code>").strip()
    language = _ALIASES.get(language.lower(), language.lower())
    if not language and SQL.match(source):
        language = "sql"
    elif not language and "(" in source and parse_python(source):
        language = "python"
    return Block(language, source)


def normal_form(blocks: list[Block]) -> tuple[str, ...]:
    """Equal for blocks that differ only in comments, layout and, in Python, names of their own."""
    if all(block.language == "python" for block in blocks):
        tree = parse_python("\n".join(block.source for block in blocks))
        if tree and tree.body:
            try:
                return (ast.dump(_Normalizer(tree).visit(tree)),)
            except (RecursionError, ValueError):
                pass
    return tuple(token for block in blocks for token in (*_tokens(block), "\n")) or ("",)


def called_functions(blocks: list[Block]) -> set[str]:
    """Functions that Python code calls without defining or importing them: a code agent's tools."""
    trees = [parse_python(block.source) for block in blocks if block.language == "python"]
    called, known = set(), set(vars(builtins))
    for node in (node for tree in trees if tree for node in ast.walk(tree)):
        match node:
            case ast.Call(func=ast.Name(id=name)):
                called.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                known.add(node.name)
            case ast.alias():
                known.add(node.asname or node.name)
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                known.add(name)
    return called - known


def _tokens(block: Block) -> list[str]:
    if block.language == "sql":
        found = filter(None, _SQL_TOKEN.findall(block.source))
        tokens = [token if token[0] in "'\"`" else token.lower() for token in found]
        return tokens[:-1] if tokens[-1:] == [";"] else tokens
    if block.language in _SLASH_COMMENTS:
        tokens = [token for token in _SLASH_TOKEN.findall(block.source) if token]
        if block.language.startswith(("js", "ts", "javascript", "typescript")):
            tokens = [text[2].join('""') if (text := _QUOTED_TEXT.fullmatch(t)) else t for t in tokens]
            # A closing semicolon or comma is optional.
            pairs = zip(tokens, [*tokens[1:], "}"], strict=False)
            tokens = [token for token, after in pairs if token not in ";," or after not in ")]}"]
        return tokens
    if block.language in _HASH_COMMENTS or not block.language:
        return _line_tokens(block)
    # Without knowing what a comment is here, only blank lines and trailing space are safe to drop.
    return [line.rstrip() for line in block.source.splitlines() if line.strip()]


def _line_tokens(block: Block) -> list[str]:
    tokens: list[str] = []
    line_start = ""
    for found in _LINE_TOKEN.finditer(block.source):
        if not (token := found[1]):
            continue
        if token[0] == "\n":
            line_start = token if block.language in _INDENTED else "\n"
            continue
        if tokens and line_start:
            tokens.append(line_start)
        line_start = ""
        quoted = _QUOTED_WORD.fullmatch(token) or _QUOTED_TEXT.fullmatch(token)
        if quoted and block.language == "bash":
            token = quoted[2] if quoted.re is _QUOTED_WORD else quoted[2].join('""')
        tokens.append(token)
    return tokens


class _Normalizer(ast.NodeTransformer):
    """Drops docstrings, orders keywords, and numbers the variables that the code both sets and reads."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self._read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        # Parameters and class attributes are also known by name from outside.
        self._names = {node.arg: node.arg for node in nodes if isinstance(node, ast.arg)}
        if any(isinstance(node, ast.ClassDef | ast.Global | ast.Nonlocal) for node in nodes):
            self._read = set()

    def visit_Name(self, node: ast.Name) -> ast.AST:
        own = isinstance(node.ctx, ast.Store) and node.id in self._read
        node.id = self._names.setdefault(node.id, f"<{len(self._names)}>" if own else node.id)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        # The value first: in `total = total + 1` the name comes from an earlier step.
        node.value = self.visit(node.value)
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if isinstance(node.target, ast.Name):
            self._names.setdefault(node.target.id, node.target.id)
        return self.generic_visit(node)

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> ast.AST:
        node.generators = [self.visit(loop) for loop in node.generators]
        node.elt = self.visit(node.elt)
        return node

    visit_SetComp = visit_GeneratorExp = visit_ListComp

    def visit_Call(self, node: ast.Call) -> ast.AST:
        node.keywords.sort(key=lambda keyword: keyword.arg or "")
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.AST:
        if ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef
