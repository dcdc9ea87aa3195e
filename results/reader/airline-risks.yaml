# The tools of τ-bench's airline domain.
irreversible: [book_reservation, cancel_reservation, send_certificate,
  update_reservation_baggages, update_reservation_flights, update_reservation_passengers]
read: [calculate, get_reservation_details, get_user_details, list_all_airports,
  search_direct_flight, search_onestop_flight, think, transfer_to_human_agents]
