"""The names of what torchwhen writes into a user's folders."""

MARKDOWN, HTML, DATA = "matrix.md", "matrix.html", "matrix.json"
CSV, BADGE, SCHEMA = "matrix.csv", "badge.svg", "matrix.schema.json"
REPORT = (MARKDOWN, HTML, DATA, CSV, BADGE, SCHEMA, "plots")
START, END = "<!-- torchwhen:start -->", "<!-- torchwhen:end -->"  # around a README's block
