encoders: {image: goldens/clip}
datasets:
  mine: {task: vqa, support: train.jsonl, queries: test.jsonl, images: photos}
  vqav2: {path: vqav2, images: photos, karpathy_filter: false, support: {image: "{image_id}.png"}, queries: {image: "{image_id}.png"}}
models:
  of-4b: {checkpoint: goldens/of4b/checkpoint.pt, language_model: goldens/of4b/lm, vision: goldens/clip, dtype: float32}
  idefics-9b: {path: goldens/idefics/model, dtype: float32}
  judge: {family: idefics, path: goldens/idefics/model, dtype: float32, engine: reference, max_new_tokens: {vqa: 4}}
  chat: {family: transformers, path: chat, dtype: float32, beams: 2, max_new_tokens: {vqa: 4}}
experiments:
  paper-protocol: {models: [of-4b, idefics-9b], datasets: [vqav2], methods: [random, rices], shots: [0, 2], max_queries: 6}
  own: {models: [chat, judge], datasets: [mine], methods: [rices], shots: [1], settings: [standard, blank-demo-images]}
