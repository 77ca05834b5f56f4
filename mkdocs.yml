site_name: Unified
site_description: Write a model once, run it eagerly or traced.
use_directory_urls: false # so that site/index.html works without a server
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false # it would come from the network; Pygments does this when building
  navigation_depth: 1
extra_css: [style.css]

hooks: [docs/reference/hook.py]

markdown_extensions:
  - attr_list
  - codehilite: { noclasses: true, guess_lang: false }
  - def_list
  - toc: { permalink: true }

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - tutorial.md
      - coming-from.md
      - examples.md
  - Topics:
      - tensors.md
      - gradients.md
      - layers.md
      - training.md
      - files.md
      - tracing.md
      - transforms.md
      - control-flow.md
      - linear-algebra.md
      - graphs.md
      - devices.md
  - Background:
      - speed.md
      - limits.md
      - architecture.md
  - API reference:
      - reference/unified.md
      - reference/gradients.md
      - reference/nn.md
      - reference/init.md
      - reference/optim.md
      - reference/data.md
      - reference/random.md
      - reference/linalg.md
      - reference/fft.md
      - reference/tree.md
      - reference/monitoring.md
      - reference/distributed.md
