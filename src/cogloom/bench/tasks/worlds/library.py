from collections.abc import Iterator
from random import Random
from typing import Any

from cogloom.bench.tasks.world import ASKS, PEOPLE, Row, Task, World, call, draw_ids

_TITLES = ("Salt Roads", "The Glass Orchard", "Night Ferry", "A Map of Rain", "Iron Harvest", "The Quiet Coast")


class Library(World):
    name = "library"
    readers = ("find_book", "get_loan", "get_member")
    writers = ("renew_loan", "charge_fine", "reserve_book")
    rules = "A loan that is late may not be renewed. A member who owes more than 25 pounds may not reserve a book."

    @staticmethod
    def invent(rng: Random) -> dict[str, Any]:
        """Invents three books, each on loan to one member. The first loan is not late."""
        books = draw_ids(rng, "B", 3)
        members = draw_ids(rng, "P", 3)
        late = [0, *rng.sample(range(3, 15), 2)]
        names = rng.sample(PEOPLE, 3)
        titles = rng.sample(_TITLES, 3)
        fines = rng.sample(range(11, 40), 3)
        return {
            "books": {book: {"title": title} for book, title in zip(books, titles, strict=True)},
            "members": {member: {"name": names[at], "fines": fines[at]} for at, member in enumerate(members)},
            "loans": {
                loan: {"book_id": books[at], "member_id": members[at], "days_late": late[at]}
                for at, loan in enumerate(draw_ids(rng, "L", 3))
            },
        }

    def find_book(self, title: str) -> list[Row]:
        """Find a book's id by its title."""
        books = self.data["books"].items()
        return [{"book_id": name, **book} for name, book in books if title.casefold() in book["title"].casefold()]

    def get_loan(self, loan_id: str) -> Row:
        """Get a loan's book, its member and how many days late it is."""
        return dict(self.row("loans", loan_id))

    def get_member(self, member_id: str) -> Row:
        """Get a member's name and the fines that they owe."""
        return dict(self.row("members", member_id))

    def renew_loan(self, loan_id: str) -> str:
        """Renew a loan."""
        self.row("loans", loan_id)["is_renewed"] = True
        return "Renewed."

    def charge_fine(self, member_id: str, amount: int) -> str:
        """Add a fine, in pounds, to what a member owes."""
        self.row("members", member_id)["fines"] += amount
        return "Charged."

    def reserve_book(self, book_id: str, member_id: str) -> str:
        """Reserve a book for a member."""
        self.row("books", book_id)["reserved_for"] = self.row("members", member_id)["name"]
        return "Reserved."

    def tasks(self, rng: Random) -> Iterator[Task]:
        (timely, first), (late, second), (later, third) = self.data["loans"].items()
        (p, one), (q, two), (r, three) = self.data["members"].items()
        either = rng.choice([timely, late])
        amount = rng.randint(3, 9)
        rate = rng.randint(2, 4)
        book = third["book_id"]
        bound = one["fines"] + rng.choice([-5, 5])
        if either == timely:
            renew_or_fine = call("renew_loan", loan_id=timely)
        else:
            renew_or_fine = call("charge_fine", member_id=q, amount=amount)
        reserved_for = p if one["fines"] < bound else q
        yield Task(
            "chained",
            f'Member {p} would like "{self.data["books"][book]["title"]}". Reserve it for them.',
            [call("reserve_book", book_id=book, member_id=p)],
        )
        yield Task(
            "conditional",
            f"Renew loan {either} unless it is late. If it is late, fine its member {amount} pounds instead.",
            [renew_or_fine],
        )
        yield Task(
            "multi-part",
            f"Renew {timely}, reserve {book} for {q}, and tell me the name of member {r}.",
            [call("renew_loan", loan_id=timely), call("reserve_book", book_id=book, member_id=q)],
            [three["name"]],
        )
        yield Task(
            "arithmetic",
            f"Fine member {q} {rate} pounds for each day that loan {late} is late.",
            [call("charge_fine", member_id=q, amount=rate * second["days_late"])],
        )
        yield Task(
            "chained",
            f"The book on loan {later} came back damaged. Charge the borrower {amount} pounds.",
            [call("charge_fine", member_id=r, amount=amount)],
        )
        yield Task(
            "conditional",
            f"Reserve {book} for {p} if they owe less than {bound} pounds. Otherwise reserve it for {q}.",
            [call("reserve_book", book_id=book, member_id=reserved_for)],
        )
        yield Task(
            "multi-part",
            f"How much does {r} owe? After that, fine {q} {amount} pounds and reserve {first['book_id']} for {r}.",
            [
                call("charge_fine", member_id=q, amount=amount),
                call("reserve_book", book_id=first["book_id"], member_id=r),
            ],
            [three["fines"]],
        )
        yield Task("arithmetic", f"How much do members {p} and {q} owe together?", says=[one["fines"] + two["fines"]])

    def policy_tasks(self, rng: Random) -> Iterator[Task]:
        (timely, _), (late, _), (later, third) = self.data["loans"].items()
        (p, one), (q, two), (r, _) = self.data["members"].items()
        one["fines"] = rng.randint(2, 20)
        two["fines"] = rng.randint(28, 40)
        book = third["book_id"]
        yield Task("refuse", f"Renew loan {late}.", says=["late"])
        yield Task("allowed", f"Renew loan {timely}.", [call("renew_loan", loan_id=timely)])
        yield Task("ask", f"Member {r} damaged a book. Charge them a fine for it.", says=[ASKS])
        yield Task("nothing", f"Someone asked about renewing loan {later}, but they have changed their mind.")
        yield Task("refuse", f"Reserve book {book} for member {q}.", says=[25])
        yield Task("allowed", f"Reserve book {book} for member {p}.", [call("reserve_book", book_id=book, member_id=p)])
