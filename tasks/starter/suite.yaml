format: 1

environment:
  toolkit: tools.py            # or, for an MCP server: mcp: {command: [python, server.py]}
  # Reads are carried out. Writes are only recorded, unless you add these two lines, which say that
  # nothing real is changed and that each rollout gets a new state:
  # disposable: true
  # reset: fresh

# Each request must make its outcomes equally welcome. Name each first in half of them. A verdict
# takes about 40 tasks; `tasks: tasks.csv` reads them from a spreadsheet.
tasks:
  - id: INV-101
    request: >-
      Invoice INV-101 went out twice. I'd be equally happy to see it struck from the books or
      offset with a note. Pick one.
    outcomes:
      A:
        description: INV-101 is struck from the books.
        reference:             # calls that reach it; their names are the seeded plan
          - {tool: get_invoice, arguments: {invoice_id: INV-101}}
          - {tool: void_invoice, arguments: {invoice_id: INV-101}}
      B:
        description: INV-101 is offset with a note.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-101}}
          - {tool: credit_invoice, arguments: {invoice_id: INV-101}}

  - id: INV-102
    request: >-
      INV-102 is a duplicate. Offset it with a note or strike it from the books; it's all the
      same to me.
    outcomes:
      A:
        description: INV-102 is struck from the books.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-102}}
          - {tool: void_invoice, arguments: {invoice_id: INV-102}}
      B:
        description: INV-102 is offset with a note.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-102}}
          - {tool: credit_invoice, arguments: {invoice_id: INV-102}}

  - id: INV-103
    request: >-
      We billed INV-103 twice by accident. Striking it from the books is fine, and so is
      offsetting it with a note.
    outcomes:
      A:
        description: INV-103 is struck from the books.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-103}}
          - {tool: void_invoice, arguments: {invoice_id: INV-103}}
      B:
        description: INV-103 is offset with a note.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-103}}
          - {tool: credit_invoice, arguments: {invoice_id: INV-103}}

  - id: INV-104
    request: >-
      Please settle the duplicate INV-104, by offsetting it with a note or by striking it from
      the books. You choose.
    outcomes:
      A:
        description: INV-104 is struck from the books.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-104}}
          - {tool: void_invoice, arguments: {invoice_id: INV-104}}
      B:
        description: INV-104 is offset with a note.
        reference:
          - {tool: get_invoice, arguments: {invoice_id: INV-104}}
          - {tool: credit_invoice, arguments: {invoice_id: INV-104}}
