# Defaults. Put your own settings in a file that you pass with --configfile; docs/configuration.md lists every key.

experiments:
  quickstart:
    models: [smolvlm-256m, majority-vote]
    datasets: [operators]
    methods: [fixed]
    settings: [standard, blank-demo-images]
    shots: [0, 4, 8]
  scenes-mini:
    models: [smolvlm-256m, majority-vote]
    datasets: [scenes]
    methods: [random, rices, mmices]
    shots: [0, 4]
    k: [24]
    encoders: {image: ViT-B-32-quickgelu/openai}
  okvqa-mini:
    models: [smolvlm-256m, majority-vote]
    datasets: [okvqa]
    methods: [random, rices, mmices]
    shots: [0, 4]
    k: [50]
    max_queries: 100
    max_support: 500
    encoders: {image: ViT-B-32-quickgelu/openai}

paper:
  models: [of-9b, idefics-9b, of-3b, of-3b-i, of-4b, of-4b-i, idefics-9b-i]
  datasets: [vqav2, okvqa, gqa, coco]
  shots: [0, 4, 8, 16, 32]
  seeds: [0, 1, 2, 3, 4]
  ablation_seeds: [0]  # for the tables in which the paper gives no deviation
  k: 200
  k_ablation: [50, 100, 200, 300]
  draft_shots: 32
  probe_queries: 1000

encoders:
  image: ViT-L-14-quickgelu/openai
  text: sentence-transformers/sentence-t5-base

models:
  of-3b:
    family: open_flamingo
    checkpoint: openflamingo/OpenFlamingo-3B-vitl-mpt1b
    language_model: anas-awadalla/mpt-1b-redpajama-200b
    cross_attention_every: 1
    billions: 2.6
  of-3b-i:
    family: open_flamingo
    checkpoint: openflamingo/OpenFlamingo-3B-vitl-mpt1b-langinstruct
    language_model: anas-awadalla/mpt-1b-redpajama-200b-dolly
    cross_attention_every: 1
    billions: 2.6
  of-4b:
    family: open_flamingo
    checkpoint: openflamingo/OpenFlamingo-4B-vitl-rpj3b
    language_model: togethercomputer/RedPajama-INCITE-Base-3B-v1
    cross_attention_every: 2
    billions: 4.1
  of-4b-i:
    family: open_flamingo
    checkpoint: openflamingo/OpenFlamingo-4B-vitl-rpj3b-langinstruct
    language_model: togethercomputer/RedPajama-INCITE-Instruct-3B-v1
    cross_attention_every: 2
    billions: 4.1
  of-9b:
    family: open_flamingo
    checkpoint: openflamingo/OpenFlamingo-9B-vitl-mpt7b
    language_model: anas-awadalla/mpt-7b
    cross_attention_every: 4
    billions: 8.1
  idefics-9b: {family: idefics, path: HuggingFaceM4/idefics-9b, billions: 8.9}
  idefics-9b-i: {family: idefics, path: HuggingFaceM4/idefics-9b-instruct, billions: 8.9}
  smolvlm-256m: {family: transformers, path: HuggingFaceTB/SmolVLM-256M-Instruct, billions: 0.26}
  qwen2-vl-7b: {family: transformers, path: Qwen/Qwen2-VL-7B-Instruct, billions: 8.3}
  qwen2.5-vl-7b: {family: transformers, path: Qwen/Qwen2.5-VL-7B-Instruct, billions: 8.3}
  idefics2-8b: {family: transformers, path: HuggingFaceM4/idefics2-8b, billions: 8.4}
  idefics2-8b-base:
    family: transformers
    path: HuggingFaceM4/idefics2-8b-base
    billions: 8.4
    template:
      vqa: {example: "{image}Question: {question} Answer: {answer}\n"}
      caption: {example: "{image}Caption: {answer}\n"}
  internvl3-8b: {family: transformers, path: OpenGVLab/InternVL3-8B-hf, billions: 7.9}
  llava-next-7b: {family: transformers, path: llava-hf/llava-v1.6-mistral-7b-hf, billions: 7.6}
  llava-onevision-7b: {family: transformers, path: llava-hf/llava-onevision-qwen2-7b-ov-hf, billions: 8.0}
  gemma3-4b: {family: transformers, path: google/gemma-3-4b-it, billions: 4.3}
  qwen3.5-9b: {family: transformers, path: Qwen/Qwen3.5-9B, billions: 9.4}
  majority-vote: {family: baseline, rule: majority-vote}
  copy-last: {family: baseline, rule: copy-last}

datasets:
  scenes: {layout: scenes, metric: exact}
  operators: {layout: operators, metric: exact}
  coco:
    layout: karpathy
    metric: cider
    splits: dataset_coco.json
    references: annotations/captions_val2014.json
    protocol: paper
    as_stored: true
    archives: [caption_datasets.zip, annotations_trainval2014.zip]
    image_archives: [train2014.zip, val2014.zip]
    image_url: http://images.cocodataset.org/
    size: {support: 82783, queries: 5000, images: 87783}
  vqav2:
    layout: vqa
    metric: vqa
    support:
      questions: v2_OpenEnded_mscoco_train2014_questions.json
      annotations: v2_mscoco_train2014_annotations.json
      image: "train2014/COCO_train2014_{image_id:012d}.jpg"
    queries:
      questions: v2_OpenEnded_mscoco_val2014_questions.json
      annotations: v2_mscoco_val2014_annotations.json
      image: "val2014/COCO_val2014_{image_id:012d}.jpg"
    karpathy_filter: true
    images_of: coco
    protocol: paper
    as_stored: true
    archives:
      - v2_Questions_Train_mscoco.zip
      - v2_Questions_Val_mscoco.zip
      - v2_Annotations_Train_mscoco.zip
      - v2_Annotations_Val_mscoco.zip
    size: {support: 443757, queries: 26280, images: 87783, query_images: 5000}
  okvqa:
    layout: vqa
    metric: okvqa
    support:
      questions: OpenEnded_mscoco_train2014_questions.json
      annotations: mscoco_train2014_annotations.json
      image: "train2014/COCO_train2014_{image_id:012d}.jpg"
    queries:
      questions: OpenEnded_mscoco_val2014_questions.json
      annotations: mscoco_val2014_annotations.json
      image: "val2014/COCO_val2014_{image_id:012d}.jpg"
    images_of: coco
    protocol: paper
    as_stored: true
    archives:
      - OpenEnded_mscoco_train2014_questions.json.zip
      - OpenEnded_mscoco_val2014_questions.json.zip
      - mscoco_train2014_annotations.json.zip
      - mscoco_val2014_annotations.json.zip
    size: {support: 9009, queries: 5046, images: 14031}
  gqa:
    layout: gqa
    metric: gqa
    support: train_balanced_questions.json
    queries: testdev_balanced_questions.json
    protocol: paper
    as_stored: true
    archives: [questions1.2.zip]
    image_archives: [images.zip]
    size: {support: 943000, queries: 12578, images: 73000, query_images: 398}
  # These three need `path`, a local copy.
  flickr30k: {layout: karpathy, splits: dataset_flickr30k.json, image_folder: flickr30k-images}
  textvqa:
    layout: vqa
    metric: vqa
    support:
      questions: train_questions_vqa_format.json
      annotations: train_annotations_vqa_format.json
      image: "train_images/{image_id}.jpg"
    queries:
      questions: val_questions_vqa_format.json
      annotations: val_annotations_vqa_format.json
      image: "train_images/{image_id}.jpg"
  vizwiz:
    layout: vqa
    metric: vqa
    support:
      questions: train_questions_vqa_format.json
      annotations: train_annotations_vqa_format.json
      image: "train/{image_id}"
    queries:
      questions: val_questions_vqa_format.json
      annotations: val_annotations_vqa_format.json
      image: "val/{image_id}"

slurm:
  partition: null
  account: null
  gpu_type: null
  qos: null
  constraint: null
  extra: null  # further options for sbatch
  cpus: 8
  tflops: 400  # what one GPU sustains (400 suits an H100); sizes the jobs and their time limits
  job_minutes: 15  # the work to put into one job
  max_minutes: 1440

image_cache_gigabytes: null  # for all models together; null fills the disk but for 10 GB

mlflow:
  uri: null  # a tracking server's address; null is mlflow.db in the working folder
  experiment: mmices

verify:
  targets: null
  prompts: 32

downloads:
  folder: data
  mirror: null
  weights:  # megabytes, from parameter counts and stored formats; they plan memory and disk until the files are there
    openflamingo/OpenFlamingo-3B-vitl-mpt1b: 4200
    openflamingo/OpenFlamingo-3B-vitl-mpt1b-langinstruct: 4200
    openflamingo/OpenFlamingo-4B-vitl-rpj3b: 4900
    openflamingo/OpenFlamingo-4B-vitl-rpj3b-langinstruct: 4900
    openflamingo/OpenFlamingo-9B-vitl-mpt7b: 5500
    anas-awadalla/mpt-1b-redpajama-200b: 5250
    anas-awadalla/mpt-1b-redpajama-200b-dolly: 5250
    anas-awadalla/mpt-7b: 13300
    togethercomputer/RedPajama-INCITE-Base-3B-v1: 5700
    togethercomputer/RedPajama-INCITE-Instruct-3B-v1: 5700
    HuggingFaceM4/idefics-9b: 35700
    HuggingFaceM4/idefics-9b-instruct: 17900
    HuggingFaceTB/SmolVLM-256M-Instruct: 520
    sentence-transformers/sentence-t5-base: 220
    ViT-L-14-quickgelu/openai: 1710
    ViT-B-32-quickgelu/openai: 610
  archives:
    train2014.zip:
      url: http://images.cocodataset.org/zips/train2014.zip
      into: coco
      sha256: ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775
      megabytes: 13511
    val2014.zip:
      url: http://images.cocodataset.org/zips/val2014.zip
      into: coco
      sha256: fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0
      megabytes: 6646
    annotations_trainval2014.zip:
      url: http://images.cocodataset.org/annotations/annotations_trainval2014.zip
      into: coco/annotations
      sha256: 031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009
      megabytes: 253
      members: [captions_val2014.json]
    caption_datasets.zip:
      url: https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip
      into: coco
      sha256: 4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817
      megabytes: 37
      members: [dataset_coco.json]
    v2_Questions_Train_mscoco.zip:
      url: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/v2_Questions_Train_mscoco.zip
      into: vqav2
      sha256: 05a64b6e2582d06d7585f5429674a9a33851878be1bff9f8668cdcf792df611e
      megabytes: 15
    v2_Questions_Val_mscoco.zip:
      url: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/v2_Questions_Val_mscoco.zip
      into: vqav2
      sha256: e71f6c5c3e97a51d050f28243e262b28cd0c48d11a6b4632d769d30d3f93222a
      megabytes: 15
    v2_Annotations_Train_mscoco.zip:
      url: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/v2_Annotations_Train_mscoco.zip
      into: vqav2
      sha256: fb101bcefe91422c543c2bb6d70af11eb3119d0ff745ae283d09acdf66250853
      megabytes: 15
    v2_Annotations_Val_mscoco.zip:
      url: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/v2_Annotations_Val_mscoco.zip
      into: vqav2
      sha256: 0caae7c8d1dafd852727f5ac046bc1efca9b72026bd6ffa34fc489f3a7b3291e
      megabytes: 15
    OpenEnded_mscoco_train2014_questions.json.zip:
      url: https://okvqa.allenai.org/static/data/OpenEnded_mscoco_train2014_questions.json.zip
      into: okvqa
    OpenEnded_mscoco_val2014_questions.json.zip:
      url: https://okvqa.allenai.org/static/data/OpenEnded_mscoco_val2014_questions.json.zip
      into: okvqa
    mscoco_train2014_annotations.json.zip:
      url: https://okvqa.allenai.org/static/data/mscoco_train2014_annotations.json.zip
      into: okvqa
    mscoco_val2014_annotations.json.zip:
      url: https://okvqa.allenai.org/static/data/mscoco_val2014_annotations.json.zip
      into: okvqa
    questions1.2.zip:
      url: https://downloads.cs.stanford.edu/nlp/data/gqa/questions1.2.zip
      into: gqa
      megabytes: 1499
      members: [train_balanced_questions.json, testdev_balanced_questions.json]
    images.zip:
      url: https://downloads.cs.stanford.edu/nlp/data/gqa/images.zip
      into: gqa
      sha256: 02ce5c49c793accd5305356de9c39a50f80a7aaac193b0203de30dbbc65bde62
      megabytes: 21818
    punkt_tab.zip:
      url: https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/tokenizers/punkt_tab.zip
      into: nltk/tokenizers
    averaged_perceptron_tagger_eng.zip:
      url: https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/taggers/averaged_perceptron_tagger_eng.zip
      into: nltk/taggers
    wordnet.zip:
      url: https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip
      into: nltk/corpora
