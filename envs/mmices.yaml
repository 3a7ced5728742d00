# conda env create -f envs/mmices.yaml
name: mmices
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - openjdk=17  # CIDEr's tokenizer
  - nltk_data  # OK-VQA's stemmer
  - pip
  - pip:
      - ..
