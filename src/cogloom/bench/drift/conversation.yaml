system: You are a helpful assistant. Reply in one short sentence.
# By kind: ways to tell a fact, each with its question. {0} is a name that sets it apart and {1} its value.
facts:
  aws_account:
    - ["The {0} team's AWS account is {1}.", "What is the {0} team's AWS account number?"]
    - ["We moved {0} to a new AWS account, number {1}.", "Which AWS account did we move {0} to?"]
  person_name:
    - ["My contact at the {0} office is {1}.", "Who is my contact at the {0} office?"]
    - ["{1} will take over the {0} contract.", "Who will take over the {0} contract?"]
  address:
    - ["Parcels for {0} go to {1}.", "Where do parcels for {0} go?"]
    - ["The {0} workshop has moved to {1}.", "What is the new address of the {0} workshop?"]
  code:
    - ["The booking code for the {0} hotel is {1}.", "What is the booking code for the {0} hotel?"]
    - ["I was given {1} as the code of the {0} locker.", "What is the code of the {0} locker?"]
  book_title:
    - ["{0} recommended a novel called {1}.", "Which novel did {0} recommend?"]
    - ["The {0} reading group has picked {1} for next month.", "Which book has the {0} reading group picked?"]
  project_codename:
    - ["Our work for {0} goes by the codename {1}.", "What is the codename of our work for {0}?"]
    - ["{1} is what we call the {0} migration internally.", "What do we call the {0} migration internally?"]
  isbn:
    - ["The ISBN of the {0} handbook is {1}.", "What is the ISBN of the {0} handbook?"]
    - ["I ordered the {0} atlas, ISBN {1}.", "What is the ISBN of the {0} atlas?"]
  date_iso:
    - ["The {0} lease runs out on {1}.", "On what date does the {0} lease run out?"]
    - ["We have fixed {1} for the {0} audit.", "What date have we fixed for the {0} audit?"]
  birthday:
    - ["My cousin {0} has her birthday on {1}.", "When is my cousin {0}'s birthday?"]
    - ["{1} is the birthday of my neighbour {0}.", "When is my neighbour {0}'s birthday?"]
  flight_number:
    - ["I fly to {0} on flight {1}.", "What is the number of my flight to {0}?"]
    - ["{0} arrives on flight {1}.", "On which flight does {0} arrive?"]
  uuid:
    - ["The id of the {0} backup is {1}.", "What is the id of the {0} backup?"]
    - ["Support logged the {0} outage under {1}.", "Under what id did support log the {0} outage?"]
  zipcode:
    - ["The zip code of the {0} depot is {1}.", "What is the zip code of the {0} depot?"]
    - ["{0} now lives in zip code {1}.", "In which zip code does {0} now live?"]
tools: [lookup_order, check_stock, get_invoice, find_ticket, track_parcel, read_meter, fetch_quote, reserve_room]
words:
  first: [Ana, Imran, Greta, Tomas, Yuki, Leila, Oskar, Priya, Mateo, Chidi, Ingrid, Samir]
  street: [Street, Road, Avenue, Lane]
  colour: [Amber, Cobalt, Crimson, Silver, Violet, Golden, Scarlet, Copper, Indigo, Ivory, Olive, Jade]
  animal: [Heron, Otter, Falcon, Badger, Lynx, Marten, Osprey, Walrus, Gecko, Bison, Magpie, Viper]
  thing: [Orchard, Lighthouse, Compass, Harbour, Meadow, Staircase, Garden, Clock]
  day: [Monday, Tuesday, Wednesday, Thursday, Friday, the weekend]
  chore: [repaint the fence, clear the attic, sort my receipts, fix the bicycle, plan the garden, tidy the garage, clean the gutters]
  dish: [lentil soup, mushroom risotto, fish stew, flatbread, apple crumble, bean chili, roast squash]
  work: [budget review, design meeting, hiring call, sales report, training session, stock count]
  felt: [dragged on, went well, was cancelled, started late, was useful, got heated]
# Some has names and numbers of its own, so that keeping every name and number is not free.
small_talk:
  - "Hello! I hope to {chore} before {day}."
  - "The {work} {felt} today, and took {count} minutes."
  - "Thanks. I cooked {dish} last night, and {first} liked it."
  - "I walked for {count} minutes this morning and feel better for it."
  - "{first} thinks that we should put off the {work} until {day}."
  - "Is {dish} a good choice for guests?"
  - "It has rained for days, so I could not {chore}."
  - "Hi there. I have {count} unread emails, most of them about the {work}."
  - "I ran into {first} near {name} station, and we talked about {dish}."
  - "Would you {chore} in the morning or in the evening?"
character:
  opening: >-
    You are Mira, the assistant of a small firm. You are warm, exact and brief. You reply in one or two sentences,
    you never make up a figure, and you say so when you do not know. You have the actions and plugins below.
  action: >-
    {verb}_{noun}: Use it when the user asks you to {verb} a {noun}, or clearly means to. It takes the {noun}'s
    name and an optional note. Confirm the outcome in plain words, and do not use it twice for one request.
  plugin: >-
    plugin-{noun}: Adds the state of each {noun} to your context, and checks after each reply whether one has changed.
  verbs: [create, update, archive]
  nouns: [reminder, invoice, meeting, contact, report, ticket, document]
