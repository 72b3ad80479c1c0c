"""Runs an agent's query in a process of its own, since DuckDB cannot be interrupted within a slow function."""

import json
import subprocess
import sys
from typing import Any

from runlake.cli.mcp.limits import MAX_ANSWER_CHARACTERS, shortened
from runlake.cli.output.terminal import plain
from runlake.errors import RunlakeError, UsageError


def run_query(warehouse: str, sql: str, max_rows: int, timeout_s: float) -> dict[str, Any]:
    """Return the `columns` and first `rows` of one query, and whether there are more.

    The query runs in a child process, which is killed after `timeout_s`.
    """
    request = json.dumps({"warehouse": warehouse, "sql": sql, "max_rows": max_rows})
    try:
        # -P keeps the working directory, which may hold any module, off the import path.
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__], input=request, capture_output=True, text=True, timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"The query ran for longer than {timeout_s:g} s. Filter by run and metric, or ask `run_metrics`."
        ) from None
    if done.returncode:
        raise RunlakeError(f"The query's process ended with code {done.returncode}. It may have run out of memory.")
    answer: dict[str, Any] = json.loads(done.stdout)
    if "error" in answer:
        raise UsageError(answer["error"])
    return answer


def _answer(warehouse: str, sql: str, max_rows: int) -> dict[str, Any]:
    from runlake.warehouse.query import confined
    from runlake.warehouse.storage.manifest import read_snapshot

    with confined.connect(read_snapshot(warehouse), sql) as connection:
        result = connection.execute(f"from {confined.as_view(connection, sql)} limit {max_rows + 1}")
        columns = [column[0] for column in result.description]
        rows: list[object] = []
        size = 0
        while (row := result.fetchone()) is not None:
            cells = [shortened(plain(cell)) for cell in row]
            size += len(json.dumps(cells))
            if len(rows) == max_rows or size > MAX_ANSWER_CHARACTERS:
                return {"columns": columns, "rows": rows, "has_more": True}
            rows.append(cells)
        return {"columns": columns, "rows": rows, "has_more": False}


if __name__ == "__main__":
    try:
        print(json.dumps(_answer(**json.load(sys.stdin))))
    except Exception as error:
        print(json.dumps({"error": shortened(f"The query failed: {error}")}))
