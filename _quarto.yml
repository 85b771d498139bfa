project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, site.scss]
    toc: true
    html-math-method: mathml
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
      - section: The papers, reproduced
        contents: paper/*
      - 900_api.ipynb
      - section: "Source 0: core"
        contents: core/*
      - section: "Source 1: text"
        contents: text/*
      - section: "Source 2: knowledge"
        contents: knowledge/*
      - section: "Source 3: graph"
        contents: graph/*
      - section: "Source 4: models"
        contents: models/*
      - section: "Source 5: experiments"
        contents: experiments/*
      - section: "Source 6: the analyst's tools"
        contents: app/*
