# From the checkout's root: conda env create -f environment.yml
name: fslkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11.4,<3.14
  - pip
  - pip:
      - --editable .[lab]
