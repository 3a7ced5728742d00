encoders: {image: clip}
datasets:
  mine: {task: vqa, support: train.jsonl, queries: test.jsonl, images: photos}
models:
  tiny: {family: open_flamingo, checkpoint: of4b/checkpoint.pt, language_model: of4b/lm, vision: clip, cross_attention_every: 2, dtype: float32}
experiments:
  old: {models: [tiny, copy-last], datasets: [mine], methods: [rices], shots: [2]}
