# Model-written tasks for `ferrule eval`; see docs/tools/evals.md. Tune nothing on them, or they stop being a measure.
tools:
  - name: track_parcel
    description: Find where a parcel is now.
    parameters: {type: object, properties: {code: {type: string}}, required: [code]}
    result: At the Leipzig depot
  - name: postage_cost
    description: Give the price of posting a package of some weight to a country.
    parameters: {type: object, properties: {grams: {type: integer}, country: {type: string}}, required: [grams, country]}
    result: 14.35 euros
  - name: nearest_locker
    description: Find the pickup locker closest to a postcode.
    parameters: {type: object, properties: {postcode: {type: string}}, required: [postcode]}
    result: Locker on Mill Lane
  - name: play_album
    description: Play a music album.
    parameters: {type: object, properties: {title: {type: string}, shuffle: {type: boolean, default: false}}, required: [title]}
    result: Playing on the Sonora speaker
  - name: set_volume
    description: Set the speaker's volume.
    parameters: {type: object, properties: {level: {type: integer, minimum: 0, maximum: 100}}, required: [level]}
    result: Volume adjusted
  - name: current_song
    description: Tell which song is playing.
    result: Harbour Lights
  - name: restart_service
    description: Restart a service in an environment.
    parameters: {type: object, properties: {service: {type: string}, environment: {type: string, enum: [staging, production]}}, required: [service, environment]}
    result: Restarted as process 48213
  - name: scale_deployment
    description: Change the number of replicas of a deployment.
    parameters: {type: object, properties: {name: {type: string}, replicas: {type: integer}}, required: [name, replicas]}
    result: Rollout 7731 started
  - name: disk_usage
    description: Report how full a host's disk is.
    parameters: {type: object, properties: {host: {type: string}}, required: [host]}
    result: 83 percent full
  - name: find_recipe
    description: Find a recipe that uses an ingredient.
    parameters: {type: object, properties: {ingredient: {type: string}, diet: {type: string, enum: [any, vegan, vegetarian], default: any}}, required: [ingredient]}
    result: Tuscan skillet
  - name: start_timer
    description: Start a kitchen timer.
    parameters: {type: object, properties: {minutes: {type: integer}}, required: [minutes]}
    result: Timer T42 is running
  - name: add_to_shopping_list
    description: Add items to the shopping list.
    parameters: {type: object, properties: {items: {type: array, items: {type: string}}}, required: [items]}
    result: The list now has 17 entries
  - name: account_balance
    description: Give the balance of a bank account.
    parameters: {type: object, properties: {account: {type: string, enum: [checking, savings]}}, required: [account]}
    result: {balance: 912.44, currency: USD}
  - name: loan_payment
    description: Work out the monthly payment on a loan.
    parameters: {type: object, properties: {principal: {type: number}, rate_percent: {type: number}, years: {type: integer}}, required: [principal, rate_percent, years]}
    result: 386.66
  - name: freeze_card
    description: Freeze a payment card, given its last four digits.
    parameters: {type: object, properties: {last_four: {type: string}}, required: [last_four]}
    result: Frozen, reference FZ208
  - name: gene_location
    description: Find the chromosome on which a gene lies.
    parameters: {type: object, properties: {symbol: {type: string}, species: {type: string, enum: [human, mouse], default: human}}, required: [symbol]}
    result: chromosome 17
  - name: gc_content
    description: Give the GC content of a DNA sequence.
    parameters: {type: object, properties: {sequence: {type: string}}, required: [sequence]}
    result: 0.62
  - name: molar_mass
    description: Give the molar mass of a chemical formula.
    parameters: {type: object, properties: {formula: {type: string}}, required: [formula]}
    result: 98.08 g/mol
  - name: book_room
    description: Book a meeting room on a date, given as YYYY-MM-DD.
    parameters: {type: object, properties: {room: {type: string}, date: {type: string}}, required: [room, date]}
    result: Booked, confirmation BK551
  - name: vacation_left
    description: Give the vacation days that an employee has left.
    parameters: {type: object, properties: {employee: {type: string}}, required: [employee]}
    result: 11 days
  - name: save_note
    description: Save a note.
    parameters: {type: object, properties: {text: {type: string}}, required: [text]}
    result: Saved as note 309
  - name: flight_status
    description: Give the status of a flight.
    parameters: {type: object, properties: {flight: {type: string}}, required: [flight]}
    result: Delayed by 35 minutes
  - name: find_hotel
    description: Find a hotel in a city for some nights.
    parameters: {type: object, properties: {city: {type: string}, nights: {type: integer}}, required: [city, nights]}
    result: Hotel Marigold
  - name: needs_visa
    description: Check whether a passport's holder needs a visa for a destination country.
    parameters: {type: object, properties: {passport_country: {type: string}, destination: {type: string}}, required: [passport_country, destination]}
    result: A visa is needed, form V19

cases:
  - prompt: "Track parcel ZX4471."
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{track_parcel: {code: ZX4471}}]
    answer: "Leipzig"
  - prompt: "My delivery QP90213 still hasn't arrived. Where has it got to?"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{track_parcel: {code: QP90213}}]
    answer: "Leipzig"
  - prompt: "What is the postage for 750 grams to Portugal?"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{postage_cost: {grams: 750, country: Portugal}}]
    answer: "14.35"
  - prompt: "How much to mail a 2 kg box to Canada?"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{postage_cost: {grams: 2000, country: Canada}}]
    answer: "14.35"
  - prompt: "Which locker is closest to 10115?"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{nearest_locker: {postcode: '10115'}}]
    answer: "Mill Lane"
  - prompt: "I live at postcode 75011 and need a pickup point."
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: [{nearest_locker: {postcode: '75011'}}]
    answer: "Mill Lane"
  - prompt: "Good morning!"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: none
  - prompt: "Who invented the postage stamp?"
    tools: [track_parcel, postage_cost, nearest_locker]
    calls: none
  - prompt: "Play the album \"Blue Train\"."
    tools: [play_album, set_volume, current_song]
    calls: [{play_album: {title: Blue Train, shuffle: false}}]
    answer: "Sonora"
  - prompt: "Put on Rumours, on shuffle."
    tools: [play_album, set_volume, current_song]
    calls: [{play_album: {title: Rumours, shuffle: true}}]
    answer: "Sonora"
  - prompt: "Set the volume to 35."
    tools: [play_album, set_volume, current_song]
    calls: [{set_volume: {level: 35}}]
    answer: "adjusted"
  - prompt: "That's too loud, turn it down from 80 to 20."
    tools: [play_album, set_volume, current_song]
    calls: [{set_volume: {level: 20}}]
    answer: "adjusted"
  - prompt: "What song is playing?"
    tools: [play_album, set_volume, current_song]
    calls: [{current_song: {}}]
    answer: "Harbour Lights"
  - prompt: "What am I listening to right now?"
    tools: [play_album, set_volume, current_song]
    calls: [{current_song: {}}]
    answer: "Harbour Lights"
  - prompt: "How many strings does a violin have?"
    tools: [play_album, set_volume, current_song]
    calls: none
  - prompt: "Thanks, that's all for now."
    tools: [play_album, set_volume, current_song]
    calls: none
  - prompt: "Restart the billing service in staging."
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{restart_service: {service: billing, environment: staging}}]
    answer: "48213"
  - prompt: "nginx is stuck in production, please restart it"
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{restart_service: {service: nginx, environment: production}}]
    answer: "48213"
  - prompt: "Scale the checkout deployment to 6 replicas."
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{scale_deployment: {name: checkout, replicas: 6}}]
    answer: "7731"
  - prompt: "We need three replicas of indexer."
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{scale_deployment: {name: indexer, replicas: 3}}]
    answer: "7731"
  - prompt: "How full is the disk on db-02?"
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{disk_usage: {host: db-02}}]
    answer: "83"
  - prompt: "Check the disk usage of web1, then check the disk usage of web2."
    tools: [restart_service, scale_deployment, disk_usage]
    calls: [{disk_usage: {host: web1}}, {disk_usage: {host: web2}}]
    answer: "83"
  - prompt: "What does DNS stand for?"
    tools: [restart_service, scale_deployment, disk_usage]
    calls: none
  - prompt: "Don't restart anything, just say hello."
    tools: [restart_service, scale_deployment, disk_usage]
    calls: none
  - prompt: "Find a vegan recipe with chickpeas."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{find_recipe: {ingredient: chickpeas, diet: vegan}}]
    answer: "Tuscan"
  - prompt: "What can I cook with spinach?"
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{find_recipe: {ingredient: spinach, diet: any}}]
    answer: "Tuscan"
  - prompt: "Start a timer for 12 minutes."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{start_timer: {minutes: 12}}]
    answer: "T42"
  - prompt: "Give me a half-hour timer."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{start_timer: {minutes: 30}}]
    answer: "T42"
  - prompt: "Add eggs, flour and butter to the shopping list."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{add_to_shopping_list: {items: [eggs, flour, butter]}}]
    answer: "17"
  - prompt: "Put lemons on my list."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: [{add_to_shopping_list: {items: [lemons]}}]
    answer: "17"
  - prompt: "Why does bread rise?"
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: none
  - prompt: "Tell me a joke."
    tools: [find_recipe, start_timer, add_to_shopping_list]
    calls: none
  - prompt: "What is my savings balance?"
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{account_balance: {account: savings}}]
    answer: "912.44"
  - prompt: "How much money do I have in checking?"
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{account_balance: {account: checking}}]
    answer: "912.44"
  - prompt: "Monthly payment on a loan of 20000 at 6 percent over 5 years?"
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{loan_payment: {principal: 20000, rate_percent: 6, years: 5}}]
    answer: "386.66"
  - prompt: "Over 10 years at 4.5%, what would I pay each month if I borrow $37,300?"
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{loan_payment: {principal: 37300, rate_percent: 4.5, years: 10}}]
    answer: "386.66"
  - prompt: "Freeze my card ending in 0482."
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{freeze_card: {last_four: '0482'}}]
    answer: "FZ208"
  - prompt: "I lost my Visa, the one ending 7719. Block it!"
    tools: [account_balance, loan_payment, freeze_card]
    calls: [{freeze_card: {last_four: '7719'}}]
    answer: "FZ208"
  - prompt: "What is inflation?"
    tools: [account_balance, loan_payment, freeze_card]
    calls: none
  - prompt: "Explain in one sentence what a loan is."
    tools: [account_balance, loan_payment, freeze_card]
    calls: none
  - prompt: "On which chromosome is the gene BRCA1?"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{gene_location: {symbol: BRCA1, species: human}}]
    answer: "17"
  - prompt: "Where is Sod2 located in the mouse genome?"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{gene_location: {symbol: Sod2, species: mouse}}]
    answer: "17"
  - prompt: "GC content of ATGCGCGTACCGA?"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{gc_content: {sequence: ATGCGCGTACCGA}}]
    answer: "0.62"
  - prompt: "Compute the GC fraction of this sequence: GGCATTCGCCATG"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{gc_content: {sequence: GGCATTCGCCATG}}]
    answer: "0.62"
  - prompt: "What is the molar mass of H2SO4?"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{molar_mass: {formula: H2SO4}}]
    answer: "98.08"
  - prompt: "How much does one mole of H3PO4 weigh?"
    tools: [gene_location, gc_content, molar_mass]
    calls: [{molar_mass: {formula: H3PO4}}]
    answer: "98.08"
  - prompt: "Who wrote On the Origin of Species?"
    tools: [gene_location, gc_content, molar_mass]
    calls: none
  - prompt: "How are you today?"
    tools: [gene_location, gc_content, molar_mass]
    calls: none
  - prompt: "Book room Aurora on 2027-03-15."
    tools: [book_room, vacation_left, save_note]
    calls: [{book_room: {room: Aurora, date: 2027-03-15}}]
    answer: "BK551"
  - prompt: "Reserve the Fjord room for 4 May 2027."
    tools: [book_room, vacation_left, save_note]
    calls: [{book_room: {room: Fjord, date: 2027-05-04}}]
    answer: "BK551"
  - prompt: "How many vacation days does Priya Nair have left?"
    tools: [book_room, vacation_left, save_note]
    calls: [{vacation_left: {employee: Priya Nair}}]
    answer: "11"
  - prompt: "Can Tomas still take any time off this year?"
    tools: [book_room, vacation_left, save_note]
    calls: [{vacation_left: {employee: Tomas}}]
    answer: "11"
  - prompt: "Save a note: renew the parking permit"
    tools: [book_room, vacation_left, save_note]
    calls: [{save_note: {text: renew the parking permit}}]
    answer: "309"
  - prompt: "Jot down \"call the plumber on Friday\" for me."
    tools: [book_room, vacation_left, save_note]
    calls: [{save_note: {text: call the plumber on Friday}}]
    answer: "309"
  - prompt: "Give me one tip for a job interview."
    tools: [book_room, vacation_left, save_note]
    calls: none
  - prompt: "What is the opposite of early?"
    tools: [book_room, vacation_left, save_note]
    calls: none
  - prompt: "What is the status of flight LH402?"
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{flight_status: {flight: LH402}}]
    answer: "35"
  - prompt: "Is BA117 on time?"
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{flight_status: {flight: BA117}}]
    answer: "35"
  - prompt: "Find a hotel in Lisbon for 4 nights."
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{find_hotel: {city: Lisbon, nights: 4}}]
    answer: "Marigold"
  - prompt: "I need somewhere to stay in Buenos Aires for a week."
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{find_hotel: {city: Buenos Aires, nights: 7}}]
    answer: "Marigold"
  - prompt: "With a passport from Brazil, do I need a visa for India?"
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{needs_visa: {passport_country: Brazil, destination: India}}]
    answer: "V19"
  - prompt: "Is a visa required to visit Vietnam if my passport is from Kenya?"
    tools: [flight_status, find_hotel, needs_visa]
    calls: [{needs_visa: {passport_country: Kenya, destination: Vietnam}}]
    answer: "V19"
  - prompt: "What is the capital of Australia?"
    tools: [flight_status, find_hotel, needs_visa]
    calls: none
  - prompt: "Write a short poem about the sea."
    tools: [flight_status, find_hotel, needs_visa]
    calls: none
