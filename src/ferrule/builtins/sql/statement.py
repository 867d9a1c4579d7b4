"""Tell a statement that only reads from any other, before a database sees it."""

from __future__ import annotations

import logging
import re
from typing import NamedTuple

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from ferrule.builtins.drafting import QueryError

# Its warning about syntax that it does not know would otherwise be printed on the user's terminal.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

_REPORTS = (
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo", "foreign_key_list"),
    *("database_list", "function_list", "compile_options", "page_count", "freelist_count", "data_version"),
    *("integrity_check", "quick_check", "foreign_key_check"),
)
_SETTINGS = ("user_version", "schema_version", "encoding", "foreign_keys", "journal_mode", "page_size")
_READS = (exp.Query, exp.Values, exp.Describe)
_EFFECTS = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)
_EXPLAIN = re.compile(
    r"explain\b\s*(?:(?:query\s+plan|analyze|verbose|extended|format\s*=\s*\w+)\s+|\((?!\s*select)[\w\s,]*\)\s*)*", re.I
)
# sqlglot knows only some of MySQL's forms of these, and no SHOW of PostgreSQL's.
_SHOW = re.compile(r"show\s|explain\s+(?:[\w.]|`[^`]+`)+\s*\Z", re.IGNORECASE)
_PRAGMA = re.compile(r"pragma\s+(?:\w+\.)?(\w+)\s*(\S?)", re.IGNORECASE)
_CALLED = r"""(?=[`"\s]*[(/#-])"""  # a bracket, or a comment that may hide one. Without it, upload_file is a column

# What a read-only connection lets through. It is sought in the raw text, strings and comments included,
# so that it makes no difference where sqlglot and a server disagree on the end of one.
_UNSAFE = {
    "sqlite": r"\bload_extension\b",
    "mysql": r"/\*M?!|\b(?:outfile|dumpfile)\b|(?:load_file|get_lock|sys_exec|sys_eval)" + _CALLED,
    "postgres": r'U&"|(?:pg_(?:read_(?:binary_)?file|stat_file|ls_|file_|logdir_ls|terminate_|cancel_|reload_|rotate_'
    r"|promote|switch_|create_|drop_|copy_|backup_|(?:start|stop)_backup|logical_|replication_(?:origin_|slot_advance)"
    r"|wal_replay_|log_|stat_\w*reset|(?:try_)?advisory_|notify|import_)|dblink|query_to_xml|crosstab|connectby)\w*"
    r"|\b(?:lo_(?:import|export|unlink|creat|create|put|from_bytea|truncate)|lowrite|set_config|ts_stat|ts_rewrite)\b"
    r"|\b(?:setval|nextval)" + _CALLED,
}


class Statement(NamedTuple):
    text: str
    """What to send."""
    effect: str
    """Why it is more than a read. Empty if it is not."""


def read_statement(sql: str, dialect: str) -> Statement:
    """Raises `QueryError` for anything but exactly one statement."""
    if "\0" in sql:
        raise QueryError("The SQL holds a NUL character. Remove it.")
    try:
        text, effect = _judge(sql, Dialect.get_or_raise(dialect))
    except (SqlglotError, RecursionError) as error:
        if not _unsafe(sql, dialect):
            raise QueryError(f"The SQL did not run, as it cannot be parsed: {_fault(error)}. Rewrite it.") from None
        raise QueryError(f"The SQL did not run: {_unsafe(sql, dialect)}, and it cannot be parsed.") from None
    return Statement(text, effect or _unsafe(sql, dialect))


def is_reading_pragma(name: str, *, has_value: bool) -> bool:
    return name.lower() in _REPORTS or (name.lower() in _SETTINGS and not has_value)


def _judge(sql: str, dialect: Dialect) -> Statement:
    tokens = dialect.tokenize(sql)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        sql = sql[: tokens.pop().start]
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise QueryError("The SQL did not run. Send exactly one statement.")
    # Without the comments before it, the server and sqlglot see the same first word.
    text = sql[tokens[0].start :]
    if _SHOW.match(text):
        return Statement(text, "")
    if explain := _EXPLAIN.match(text):
        return Statement(text, _judge(text[explain.end() :], dialect).effect)
    if pragma := _PRAGMA.match(text):
        reads = is_reading_pragma(pragma[1], has_value=bool(pragma[2]))
        return Statement(text, "" if reads else "this PRAGMA may change the database")
    (tree,) = dialect.parser().parse(tokens, sql)
    if not isinstance(tree, _READS):
        return Statement(text, f"it is not a SELECT but begins with {tokens[0].text.upper()}")
    inner = tree.find(*_EFFECTS)
    return Statement(text, f"it holds {inner.key.upper()}" if inner else "")


def _unsafe(sql: str, dialect: str) -> str:
    found = re.search(_UNSAFE[dialect], sql, re.IGNORECASE)
    return f"it holds {found[0]}, which can do more than read tables" if found else ""


def _fault(error: Exception) -> str:
    if isinstance(error, ParseError) and error.errors:
        first = error.errors[0]
        return f"syntax error near {first['highlight']!r}, at line {first['line']}, column {first['col']}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a quote or comment is not closed"
