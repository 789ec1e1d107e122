# The question repeats the needle's words. {0} is a name and {1} the answer, a number.
basic:
  - ["The access code for the {0} vault is {1}.", "What is the access code for the {0} vault?"]
  - ["The {0} library holds exactly {1} books.", "How many books does the {0} library hold?"]
  - ["The permit for the {0} quarry has the number {1}.", "What number does the permit for the {0} quarry have?"]
  - ["The {0} bridge cost {1} crowns to build.", "How many crowns did the {0} bridge cost to build?"]
  - ["The serial number of the {0} telescope is {1}.", "What is the serial number of the {0} telescope?"]
  - ["The {0} stadium has {1} seats.", "How many seats does the {0} stadium have?"]
  - ["The winning ticket in the {0} lottery was {1}.", "What was the winning ticket in the {0} lottery?"]
  - ["The {0} cable is {1} metres long.", "How many metres long is the {0} cable?"]
# The question has none of the needle's words. {0} is the answer, a name.
semantic:
  - ["{0} has not touched meat or fish in twenty years.", "Who is a vegetarian?"]
  - ["{0} lies awake until dawn almost every night.", "Who suffers from insomnia?"]
  - ["{0} fills cavities and pulls teeth all day.", "Who works as a dentist?"]
  - ["{0} lives within sight of the Eiffel Tower.", "Who resides in France?"]
  - ["{0} flies passenger jets across the Atlantic.", "Who is an airline pilot?"]
  - ["{0} ran forty-two kilometres in one race last spring.", "Who has completed a marathon?"]
  - ["{0} tends thirty hives and sells honey.", "Who is a beekeeper?"]
  - ["{0} screams at the sight of spiders.", "Who has arachnophobia?"]
  - ["{0} buried her husband last winter.", "Who is a widow?"]
  - ["{0} stood on the summit of Everest.", "Who has climbed a mountain in Nepal?"]
  - ["{0} treats sick dogs and cats at her clinic.", "Who is a veterinarian?"]
  - ["{0} spent six months aboard the space station.", "Who has been an astronaut?"]
  - ["{0} speaks Greek, Polish, Korean and Swahili fluently.", "Who knows many languages?"]
  - ["{0} cannot tell red from green.", "Who is colour-blind?"]
  - ["{0} mends leaking pipes and blocked drains for money.", "Who is a plumber?"]
  - ["{0} fills album after album with rare stamps.", "Who is a philatelist?"]
  - ["{0} served nine years behind bars for fraud.", "Who has been in prison?"]
  - ["{0} expects her first baby in June.", "Who is pregnant?"]
  - ["{0} turned one hundred and two last week.", "Who is a centenarian?"]
  - ["{0} defends accused people before judges and juries.", "Who works as a lawyer?"]
  - ["{0} grew up beside the Sydney Opera House.", "Who comes from Australia?"]
  - ["{0} rushes into burning buildings with hose and ladder.", "Who is a firefighter?"]
  - ["{0} must inject insulin before every meal.", "Who has diabetes?"]
  - ["{0} checkmated three grandmasters this year.", "Who plays chess well?"]
filler:
  sentences:
    - "{when}, {name} {handled} {count} {goods} {place}."
    - "The road to {name} was {state} {when}, so the {workers} {waited}."
    - "{when} the {workers} of {name} argued about the price of {goods}."
    - "{name} said that the {building} looked {state} after the {weather}."
    - "{count} {goods} were left {place}, and nobody claimed them until the {weather} had passed."
    - "The {building} at {name} stayed {state} for {count} days."
    - "Because of the {weather}, {name} and the {workers} {waited} {place}."
    - "A notice {place} asked the {workers} to bring {goods} to the {building} {when}."
    - "It was {name} who {handled} the {goods} that had been kept in the {building}."
    - "Travellers from {name} reported {weather} {when}, and little trade in {goods}."
  words:
    when: [on Monday, on Tuesday, on Friday, at noon, before dusk, after the fair, early in autumn, late in March, at the weekend, during the holiday, the next morning, some days later, on market day, toward evening]
    handled: [counted, sorted, weighed, delivered, stacked, ordered, inspected, labelled, packed, returned, borrowed, unloaded]
    goods: [baskets, lanterns, blankets, barrels, candles, buckets, benches, ropes, kettles, planks, pumpkins, brooms, jugs, saddles, tiles, nails]
    place: [by the gate, near the well, behind the inn, on the quay, under the arches, in the square, beside the pond, at the crossroads, along the lane, outside the barn, on the green, below the wall]
    state: [muddy, crowded, quiet, closed, busy, dusty, damp, deserted, untidy, noisy]
    workers: [carters, weavers, potters, porters, farmers, traders, clerks, masons, shepherds, millers]
    waited: [waited, went home, rested, started late, changed their plans, took shelter, sat and talked, worked slowly]
    building: [granary, chapel, mill, warehouse, stable, schoolhouse, tannery, market hall, boathouse, workshop]
    weather: [rain, fog, frost, wind, heat, hail, drizzle, thaw]
