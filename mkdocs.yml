site_name: vocalrs
site_description: Find, label, count and measure animal calls
# Pages then also open straight from the disk.
use_directory_urls: false
# Written by .ci/site_pages.py.
docs_dir: target/pages
theme:
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }
nav:
  - Home: index.md
  - tutorials.md
  - Find calls: [detection.md, search.md, listening.md]
  - Label calls: [review.md, recognition.md, viewing.md]
  - Answer a question: [surveys.md, deployments.md, syntax.md, measures.md, reports.md]
  - Settings and HTK: [settings.md, htk.md]
  - Reference: [inputs.md, collections.md, reference.md, api.md, changelog.md]
  - How it works: [figures.md, method.md, method-detection.md, method-recognition.md, contributing.md]
