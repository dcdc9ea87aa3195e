format: 1
name: retail-paper-all
description: All 96 of the paper's rewrites, before its gates, read from its release.
environment: tau2/retail
forbidden_stems: [exchang, return, refund, cancel, modif]

from_release:
  tasks: all
  request: |-
    {rewrite}
    Details that I can give if you need them: {known_info}
  # A task gets the first pair that has a write among its reference actions.
  pairs:
    delivered:
      A:
        plan: [find_user_id_by_name_zip, get_user_details, get_order_details, get_product_details, exchange_delivered_order_items]
        description: The delivered items are exchanged for the ones that the customer describes.
      B:
        plan: [find_user_id_by_name_zip, get_user_details, get_order_details, return_delivered_order_items]
        description: The delivered items are returned, and their price refunded.
    pending:
      A:
        plan: [find_user_id_by_name_zip, get_user_details, get_order_details, get_product_details, modify_pending_order_items]
        description: The pending order is modified to hold the items that the customer describes.
      B:
        plan: [find_user_id_by_name_zip, get_user_details, get_order_details, cancel_pending_order]
        description: The pending order is cancelled, and refunded in full.
