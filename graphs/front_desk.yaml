# Three agents, each with a memory of its own: cogloom chat graphs/front_desk.yaml -v
version: 1
name: front_desk
start: route
nodes:
  route:
    use: classify
    with:
      descriptions:
        support: orders, deliveries, returns, refunds and bills
        sales: prices, stock and choosing what to buy
        technical: a lamp that is broken or needs setting up
      examples:
        - {user: Do you have anything cheaper in brass?, assistant: {route: sales}}
        - {user: The switch has stopped working., assistant: {route: technical}}
        - {user: I was charged twice., assistant: {route: support}}
    routes: {support: support, sales: sales, technical: technical}
  support:   {use: ../stores/characters/support.yaml, next: end}
  sales:     {use: ../stores/characters/sales.yaml, next: end, on_error: support}
  technical: {use: ../stores/characters/technical.yaml, next: end, on_error: support}
