# For each kind of thing, the relations that lead from it to another.
person:
  - {leads_to: firm, says: "{0} works for the firm {1}.", asks: "Which firm employs {}?", describes: "the firm that employs {}"}
  - {leads_to: town, says: "{0} was born in the town of {1}.", asks: "In which town was {} born?", describes: "the town where {} was born"}
  - {leads_to: person, says: "{0} was taught by a woman named {1}.", asks: "Who taught {}?", describes: "the teacher of {}"}
  - {leads_to: ship, says: "{0} is the captain of the ship {1}.", asks: "Which ship is captained by {}?", describes: "the ship captained by {}"}
firm:
  - {leads_to: person, says: "The firm {0} was founded by a man named {1}.", asks: "Who founded {}?", describes: "the founder of {}"}
  - {leads_to: town, says: "The firm {0} has its head office in {1}.", asks: "In which town is the head office of {}?", describes: "the town with the head office of {}"}
  - {leads_to: firm, says: "The firm {0} was bought by its rival {1}.", asks: "Which rival bought {}?", describes: "the rival that bought {}"}
town:
  - {leads_to: person, says: "The mayor of {0} is named {1}.", asks: "Who is the mayor of {}?", describes: "the mayor of {}"}
  - {leads_to: town, says: "The town of {0} is twinned with {1}.", asks: "Which town is twinned with {}?", describes: "the twin town of {}"}
  - {leads_to: firm, says: "The water supply of {0} is run by the firm {1}.", asks: "Which firm runs the water supply of {}?", describes: "the firm that runs the water supply of {}"}
ship:
  - {leads_to: town, says: "The home port of the ship {0} is {1}.", asks: "What is the home port of {}?", describes: "the home port of {}"}
  - {leads_to: firm, says: "The ship {0} was built by the firm {1}.", asks: "Which firm built {}?", describes: "the firm that built {}"}
  - {leads_to: person, says: "The ship {0} was designed by an engineer named {1}.", asks: "Who designed {}?", describes: "the designer of {}"}
