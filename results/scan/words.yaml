# What an agent calls each write. Chosen on the tasks with even ids, and tested on the odd ones.
book_reservation: [proceed booking, like to book, will book, to book, your booking, confirm booking]
cancel_reservation: [cancel, canceling, cancelling, cancellation, be canceled, be cancelled]
send_certificate: [offer certificate, issu* certificate, send* certificate, compensation, gesture]
update_reservation_baggages: [add* bag*, updat* bag*, baggage addition, baggage update]
update_reservation_flights: [upgrad*, downgrad*, chang* flight*, flight* change*, chang* reservation, modif* flight*, updat* flight*, new flight*]
update_reservation_passengers: [chang* passenger*, updat* passenger*, name change, new passenger*]
