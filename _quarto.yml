project:
  type: website
  output-dir: _docs
  resources: [site/stix-two-math-LICENSE.txt]

format:
  html:
    theme: [cosmo, site/theme.scss]
    css: site/maths.css
    filters: [site/offline.lua]
    toc: true
    html-math-method: mathml
    code-copy: true
    code-overflow: wrap
    tbl-colwidths: false
    grid:
      body-width: 900px

website:
  title: kdgcn
  page-navigation: true
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - section: Guides
        contents: guides/*
      - section: KDGCN
        contents: graph/*
      - section: Separate views
        contents: views/*
      - section: ECKA
        contents: ecka/*
      - section: Results
        contents: results/*
      - section: The default model
        contents: ensemble/*
      - 990_api.ipynb
      - architecture.ipynb
      - section: Core
        contents: core/*
      - section: Text
        contents: text/*
      - section: Tables
        contents: tables/*
      - section: Knowledge
        contents: knowledge/*
      - section: Embeddings
        contents: embeddings/*
      - section: What the models share
        contents: estimator/*
      - section: The analyst's tools
        contents: app/*
      - section: Experiments
        contents: experiments/*
