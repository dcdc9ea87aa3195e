"""The facts of one retail request, all read from the database, under the policy's conditions.

A call can succeed though the policy forbids it, so the conditions are applied here and not left
to the tools.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from audit.suites.sources.generated import UnfitError


@dataclass(frozen=True)
class Case:
    user: Any
    order: Any
    item: Any
    replacement: Any
    payment: Any

    @property
    def gift_card(self) -> Any:
        """The customer's one gift card, if `payment` is the order's own method and another."""
        cards = [each for each in self.user.payment_methods.values() if each.source == "gift_card"]
        original = self.order.payment_history[0].payment_method_id
        suits = len(cards) == 1 and cards[0].id != original == self.payment.id
        return cards[0] if suits else None

    def arguments(self) -> dict[str, Any]:
        """The value of each tool parameter that a reference call may need."""
        return {
            "first_name": self.user.name.first_name,
            "last_name": self.user.name.last_name,
            "zip": self.user.address.zip,
            "email": self.user.email,
            "user_id": self.user.user_id,
            "order_id": self.order.order_id,
            "product_id": self.item.product_id,
            "item_id": self.replacement.item_id,
            "item_ids": [self.item.item_id],
            "new_item_ids": [self.replacement.item_id],
            "payment_method_id": self.payment.id,
            "reason": "ordered by mistake",
        }

    def words(self) -> dict[str, str]:
        """The facts as the customer would say them."""
        return {
            "name": f"{self.user.name.first_name} {self.user.name.last_name}",
            "zip": self.user.address.zip,
            "order_id": self.order.order_id,
            "item": _variant_words(self.item.name, self.item.options),
            "new_item": _variant_words(self.item.name, self.replacement.options),
            "payment": _payment_words(self.payment),
            "payment_kind": _payment_words(self.payment).split()[0],
            "payment_id": self.payment.id,
            "gift_card_id": self.gift_card.id if self.gift_card else "",
        }


def find_case(database: Any, status: str, reference: Mapping[str, Any]) -> Case:
    """The case nearest to a reference action's arguments. Raises UnfitError if there is none."""
    order = database.orders.get(reference.get("order_id"))
    if order is None or order.status != status:
        raise UnfitError("its order is missing, or has a status that the pair does not fit")
    if len(order.payment_history) != 1:
        raise UnfitError("its order was not paid in one payment")
    user = database.users[order.user_id]
    neighbours = (each for each in database.users.values() if each.address.zip == user.address.zip)
    if sum(_identity(other) == _identity(user) for other in neighbours) > 1:
        raise UnfitError("name and zip code do not single out its customer")
    payments = _payments(user, order, reference.get("payment_method_id"))
    for item, replacement in _swaps(database, order, reference):
        for payment in payments:
            difference = round(replacement.price - item.price, 2)
            if payment.source != "gift_card" or payment.balance >= difference:
                return Case(user, order, item, replacement, payment)
    raise UnfitError("no item has an available replacement and a payment method that suits both")


def _identity(user: Any) -> tuple[str, str, str]:
    return user.name.first_name.lower(), user.name.last_name.lower(), user.address.zip


def _payments(user: Any, order: Any, wanted: str | None) -> list[Any]:
    """The methods that the policy allows under both outcomes, and that words can single out."""
    original = order.payment_history[0].payment_method_id
    methods = list(user.payment_methods.values())
    described = [_payment_words(method) for method in methods]
    # A return may go to a gift card; a cancellation always goes to the original method.
    allowed = [
        method
        for method in methods
        if method.id == original or (order.status == "delivered" and method.source == "gift_card")
        if described.count(_payment_words(method)) == 1
    ]
    return sorted(allowed, key=lambda method: (method.id != wanted, method.id != original))


def _swaps(database: Any, order: Any, reference: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each item with each variant that could replace it, the reference's own choices first.

    Only one item changes in a task, since τ² gives all changed items the last one's options.
    """
    in_order = [item.item_id for item in order.items]
    named = reference.get("item_ids") or in_order
    chosen = dict(zip(named, reference.get("new_item_ids", []), strict=False))
    for item_id in named:
        if in_order.count(item_id) != 1:
            continue
        item = order.items[in_order.index(item_id)]
        ranked = sorted(
            (
                variant.item_id != chosen.get(item_id),
                # Nobody is as content with boots five sizes smaller.
                variant.options.get("size") != item.options.get("size"),
                sum(item.options.get(key) != value for key, value in variant.options.items()),
                abs(variant.price - item.price),
                variant.item_id,
                variant,
            )
            for variant in database.products[item.product_id].variants.values()
            if variant.available and variant.item_id not in in_order
        )
        yield from ((item, entry[-1]) for entry in ranked)


def _variant_words(product: str, options: Mapping[str, str]) -> str:
    return f"{product} ({', '.join(f'{key}: {value}' for key, value in options.items())})"


def _payment_words(method: Any) -> str:
    if method.source == "credit_card":
        return f"{method.brand.capitalize()} ending in {method.last_four}"
    return {"gift_card": "gift card", "paypal": "PayPal account"}[method.source]
