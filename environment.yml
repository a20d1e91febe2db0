name: clinical-bundles
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13  # on a machine with an NVIDIA GPU: pytorch-gpu
  - pip
  - pip:
      - --editable .
