# The quick part of ./run lint, which also checks the types, the imports and the wheel.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: python
        types: [python]
        additional_dependencies: &ruff ["ruff>=0.17,<0.18"]  # as in tox.ini
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: python
        types: [python]
        additional_dependencies: *ruff
      - id: whitespace
        name: no trailing space or conflict marker
        entry: git diff --cached --check
        language: system
        pass_filenames: false
