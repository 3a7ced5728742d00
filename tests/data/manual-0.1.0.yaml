# The examples of 0.1.0's manual in one file, with the further keys of its tables.
encoders: {image: ViT-B-32-quickgelu/openai, text: sentence-transformers/sentence-t5-base}
datasets:
  birds: {task: vqa, support: train.csv, queries: test.jsonl, images: photos}
  my-vqa:
    layout: vqa
    path: annotations
    images: pictures
    support: {questions: train_questions.json, annotations: train_annotations.json, image: "train/{image_id}.jpg"}
    queries: {questions: val_questions.json, annotations: val_annotations.json, image: "val/{image_id}.jpg"}
  flickr30k:
    layout: karpathy
    path: flickr
    images: flickr/images
    splits: dataset_flickr30k.json
    support: train
    queries: test
  coco: {path: /data/coco}
  vqav2: {path: /data/vqav2, karpathy_filter: false}
  okvqa: {path: /data/okvqa, metric: vqa-official}
  gqa: {path: /data/gqa}
methods:
  mostly-image: {base: weighted, weight: 0.8}
  rices-distinct: {base: rices, one_per_image: true, order: nearest-first}
  mine: {function: "selector.py:pick", features: [image]}
  varied: {function: "selector.py:pick", order: nearest-last, seeded: false}
  theirs: {file: demos.jsonl}
models:
  of-9b: {checkpoint: /models/of9b/checkpoint.pt, language_model: /models/mpt-7b, vision: /models/clip}
  mine:
    family: transformers
    path: HuggingFaceTB/SmolVLM-256M-Instruct
    engine: reference
    dtype: float32
    beams: 3
    max_new_tokens: {vqa: 5, caption: 20}
    context: 4096
    overflow: drop-demonstrations
    instruction: {vqa: Be brief.}
    tiles: true
    billions: 0.3
  of-3b: {template: {vqa: {prefix: "", example: "{image}Q: {question} A: {answer}\n"}}}
experiments:
  first-try: {models: [smolvlm-256m], datasets: [birds], methods: [random, rices, mmices], shots: [2]}
  every-key:
    models: [copy-last]
    datasets: [my-vqa, flickr30k]
    methods: [random, mostly-image, rices-distinct, mine, varied]
    shots: [0, 1]
    settings: [standard, no-demo-images]
    seeds: [0, 1]
    k: 8
    draft_shots: 1
    order: nearest-last
    one_per_image: true
    baseline: random
    max_queries: 2
    max_support: 4
    encoders: {image: ViT-B-32-quickgelu/openai}
paper: {models: [smolvlm-256m], shots: [0, 4, 8], seeds: [0]}
slurm: {partition: gpu, account: my-lab, gpu_type: h100, job_minutes: 15, tflops: 400, max_minutes: 1440, cpus: 8}
downloads: {folder: data, mirror: "http://localhost/mirror"}
mlflow: {uri: null, experiment: mmices}
verify: {targets: [all], prompts: 32}
