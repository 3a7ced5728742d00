# conda env create -f envs/mmices.yaml
name: mmices
channels:
  - conda-forge
dependencies:
  - python=3.11  # the newest for which the reference engine's libraries exist
  - openjdk=17  # CIDEr's tokenizer
  - nltk_data  # OK-VQA's stemmer
  - pip
  - pip:
      - ..
