# Tools and reference implementations for the end-to-end tests, the benchmarks and linting.
# Linters are pinned so that a new rule cannot fail an unchanged tree.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.12 # Faiss has no build for a later version.
  - buf =1.66
  - docker-compose >=5.5
  - faiss-cpu >=1.10
  - geventhttpclient
  - grpcio >=1.78
  - grpcio-tools >=1.78
  - grpcurl >=1.9
  - hatchling >=1.32
  - minisom >=2.3.6
  - mypy =1.20
  - numpy >=2.5
  - pandas >=3.0
  - pip
  - pytest >=9.1
  - pytest-timeout >=2.4
  - pytest-xdist >=3.8
  - python-rapidjson
  - ruff =0.16
  - scikit-learn >=1.9
  - scipy >=1.18
  - shellcheck =0.11
  - tritonclient
