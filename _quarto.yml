project:
  type: website
