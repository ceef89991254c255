# These run the tools of the `lint` extra, so that their versions are those of CI.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: mypy, language: system, files: ^python/, pass_filenames: false}
      - {id: clang-format, name: clang-format, entry: clang-format -i, language: system, files: '\.(h|cpp|cu|cuh)$'}
