title: The Fisher kernel and the singular limit theorem
author: The fkslt authors
copyright: "2026"

# The one setting for the repository's address, such as https://github.com/OWNER/NAME.
# While it is empty the site has no repository, Colab or Binder links.
repository:
  url: ""
  branch: main

only_build_toc_files: true
exclude_patterns: [".*", _build, build, benchmarks, fkslt, tests, tools, "*.md", "**.ipynb_checkpoints"]

execute:
  execute_notebooks: force
  timeout: -1
  stderr_output: error

bibtex_bibfiles: [chapters/references.bib]

parse:
  myst_enable_extensions: [colon_fence, dollarmath, amsmath, deflist]

html:
  use_multitoc_numbering: true

launch_buttons:
  binderhub_url: ""

latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: fkslt.tex

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx_proof
    - sphinx_exercise
    - sphinx-mathjax-offline
  config:
    language: en
    autodoc_typehints: none
    napoleon_use_param: false
    napoleon_use_rtype: false
    bibtex_reference_style: author_year
    html_theme_options:
      navbar_persistent: []
