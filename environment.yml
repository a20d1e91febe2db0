name: clinical-bundles
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch-cpu>=2.10,<2.16  # on a machine with an NVIDIA GPU: pytorch-gpu
  - pip
  - pip:
      - --editable .
